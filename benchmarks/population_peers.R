# Fits a study by mgcv and nlme. Prints a CSV column for each: its seconds, then its fitted values.
suppressMessages({ library(mgcv); library(nlme) })
study <- read.csv(commandArgs(TRUE)[1])
study <- transform(study, subject = factor(subject), u = log1p(time), y = log(concentration))

factor_smooth <- function(k) {
  bam(y ~ s(u, k = 8) + s(u, subject, bs = "fs", k = k, m = 1), data = study, discrete = TRUE)
}
# The very model that simulated the data, started at its true values.
compartments <- function() {
  nlme(
    y ~ h + log(0.7 * exp(-exp(a) * time) + 0.3 * exp(-exp(b) * time) - exp(-exp(c) * time)),
    data = study, fixed = h + a + b + c ~ 1, random = list(subject = pdDiag(h + a + b + c ~ 1)),
    start = log(c(150, 0.6, 0.06, 3)), control = nlmeControl(returnObject = TRUE)
  )
}
timed <- function(model) {
  seconds <- system.time(values <- fitted(suppressWarnings(model)))[["elapsed"]]
  c(seconds, values)
}
found <- list(
  "bam, k = 3" = timed(factor_smooth(3)), "bam, k = 5" = timed(factor_smooth(5)),
  "nlme, true model" = timed(compartments())
)
write.csv(data.frame(found, check.names = FALSE), row.names = FALSE)
