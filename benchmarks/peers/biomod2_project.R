# Print the seconds that biomod2 takes to project a maxnet model to one scenario, with its range and clamping mask.
# Arguments: a work folder, a table (pa, x, y, then the predictors), then the scenario's rasters in the same order.
suppressMessages({ library(biomod2); library(terra) })
arguments <- commandArgs(TRUE)
setwd(arguments[1])
table <- read.csv(arguments[2])
values <- table[-(1:3)]
data <- BIOMOD_FormatingData(resp.name = "species", resp.var = table$pa, resp.xy = table[c("x", "y")], expl.var = values)
model <- BIOMOD_Modeling(data, models = "MAXNET", CV.strategy = "random", CV.nb.rep = 1, CV.perc = 0.8,
                         CV.do.full.models = FALSE, metric.eval = "TSS", seed.val = 1)
seconds <- system.time({
  scenario <- rast(arguments[-(1:2)])
  names(scenario) <- names(values)
  BIOMOD_Projection(model, proj.name = "future", new.env = scenario, metric.binary = "TSS")
})[["elapsed"]]
cat("\n", seconds, "\n")
