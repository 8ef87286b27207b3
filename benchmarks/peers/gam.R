# Arguments: a table with `present` and predictors, a family, and where to write the linear predictors.
suppressMessages(library(mgcv))
given <- commandArgs(TRUE)
data <- read.csv(given[1])
names <- setdiff(names(data), "present")
# A point process as a down-weighted Poisson regression (Renner et al. 2015).
data$w <- if (given[2] == "poisson") ifelse(data$present == 1, 1e-6, 1) else 1
data$y <- data$present / data$w
seconds <- system.time(
  smooth <- gam(reformulate(sprintf("s(%s, bs = 'cr')", names), "y"), given[2], data, w, select = TRUE, method = "REML")
)[["elapsed"]]
plain <- glm(reformulate(c(names, sprintf("I(%s^2)", names)), "y"), given[2], data, w, control = list(maxit = 100))
write.csv(data.frame(spline = predict(smooth), quadratic = predict(plain)), given[3], row.names = FALSE)
cat(seconds)
