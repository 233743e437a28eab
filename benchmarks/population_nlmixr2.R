# Prints the seconds that nlmixr2 takes on one core, for estimates and standard errors.
#   Rscript population_nlmixr2.R oral STUDY.csv    fits the file by FOCEi
#   Rscript population_nlmixr2.R pheno STUDY.csv   writes phenobarbital there, and fits it by SAEM
suppressMessages(library(nlmixr2))
rxode2::setRxThreads(1)
data.table::setDTthreads(1)
arguments <- commandArgs(TRUE)

# The very model that simulated the data, started at its true values.
oral <- function() {
  ini({
    tka <- log(1.5)
    tcl <- log(3.5)
    tv <- log(30)
    eta.ka ~ 0.16
    eta.cl ~ 0.09
    eta.v ~ 0.04
    noise <- 0.1
  })
  model({
    ka <- exp(tka + eta.ka)
    cl <- exp(tcl + eta.cl)
    v <- exp(tv + eta.v)
    linCmt() ~ lnorm(noise)
  })
}
pheno <- function() {
  ini({
    tcl <- log(0.008)
    tv <- log(0.6)
    eta.cl + eta.v ~ c(1, 0.01, 1)
    noise <- 0.1
  })
  model({
    cl <- exp(tcl + eta.cl)
    v <- exp(tv + eta.v)
    linCmt() ~ prop(noise)
  })
}

is_oral <- arguments[1] == "oral"
if (!is_oral) {
  columns <- c("ID", "TIME", "AMT", "DV", "EVID")
  write.csv(nlmixr2data::pheno_sd[columns], arguments[2], row.names = FALSE)
}
study <- read.csv(arguments[2])
estimate <- function(data) {
  control <- list(print = 0, calcTables = FALSE)
  nlmixr2(if (is_oral) oral else pheno, data, if (is_oral) "focei" else "saem", control)
}
invisible(estimate(study[study$ID <= 12, ])) # compiles the model
seconds <- system.time(found <- estimate(study))
print(found$parFixedDf)
print(found$message)
# A search that never leaves its start is quick, and is no fit.
stopifnot(abs(found$theta[["noise"]] - 0.1) > 1e-6)
print(seconds)
cat(seconds[["elapsed"]], "\n")
