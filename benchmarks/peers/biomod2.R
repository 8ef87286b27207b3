# Print the CPU seconds that biomod2 takes to fit four methods to four folds and combine them. Then print those to
# project that ensemble, with its range and clamping mask, to each raster; and the same for one fold's ensemble.
# Arguments: a work folder, a table (pa, x, y, then the predictors), then rasters with a band for each predictor.
suppressMessages({ library(biomod2); library(terra) })
arguments <- commandArgs(TRUE)
setwd(arguments[1])
table <- read.csv(arguments[2])
values <- table[-(1:3)]
seconds <- function(work) sum(system.time(work)[1:2])
data <- BIOMOD_FormatingData(resp.name = "species", resp.var = table$pa, resp.xy = table[c("x", "y")], expl.var = values)
methods <- c("GLM", "GBM", "RF", "MAXNET")
combined <- function(chosen) BIOMOD_EnsembleModeling(models, chosen, em.by = "all", em.algo = "EMmean", metric.eval = "TSS")
fit <- seconds({
  models <- BIOMOD_Modeling(data, models = methods, CV.strategy = "random", CV.nb.rep = 4, CV.perc = 0.75,
                            CV.do.full.models = FALSE, metric.eval = "TSS", seed.val = 1)
  combined("all")
})
stopifnot(length(get_built_models(models)) == 4 * length(methods))
maps <- sapply(list(get_built_models(models), get_built_models(models, run = "RUN1")), function(chosen) {
  ensemble <- combined(chosen)
  sapply(arguments[-(1:2)], function(path) seconds({
    climate <- rast(path)
    names(climate) <- names(values)
    projection <- BIOMOD_Projection(models, paste(length(chosen), basename(path), sep = "_"), climate, models.chosen = chosen)
    BIOMOD_EnsembleForecasting(ensemble, bm.proj = projection, metric.binary = "TSS")
  }))
})
cat("\n", fit, maps, "\n")
