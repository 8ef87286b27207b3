# Print the CPU seconds that biomod2 takes to fit four methods to one fold and combine them, and then to project that
# ensemble, with its range and clamping mask, to each raster.
# Arguments: a work folder, a table (pa, x, y, then the predictors), then rasters with a band for each predictor.
suppressMessages({ library(biomod2); library(terra) })
arguments <- commandArgs(TRUE)
setwd(arguments[1])
table <- read.csv(arguments[2])
values <- table[-(1:3)]
seconds <- function(work) sum(system.time(work)[1:2])
data <- BIOMOD_FormatingData(resp.name = "species", resp.var = table$pa, resp.xy = table[c("x", "y")], expl.var = values)
methods <- c("GLM", "GBM", "RF", "MAXNET")
fit <- seconds({
  models <- BIOMOD_Modeling(data, models = methods, CV.strategy = "random", CV.nb.rep = 1, CV.perc = 0.75,
                            CV.do.full.models = FALSE, metric.eval = "TSS", seed.val = 1)
  ensemble <- BIOMOD_EnsembleModeling(models, em.by = "all", em.algo = "EMmean", metric.eval = "TSS")
})
stopifnot(length(get_built_models(models)) == length(methods))
maps <- sapply(arguments[-(1:2)], function(path) seconds({
  climate <- rast(path)
  names(climate) <- names(values)
  projection <- BIOMOD_Projection(models, proj.name = basename(path), new.env = climate)
  BIOMOD_EnsembleForecasting(ensemble, bm.proj = projection, metric.binary = "TSS")
}))
cat("\n", fit, maps, "\n")
