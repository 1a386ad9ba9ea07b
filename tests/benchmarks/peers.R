# Times nlmixr2 and rxode2 for bench_peers.py, on one thread and in processor seconds, without compilation.
suppressPackageStartupMessages(library(nlmixr2))
rxode2::setRxThreads(1)
given <- commandArgs(trailingOnly = TRUE)
seconds <- function(work) sum(system.time(work)[c("user.self", "sys.self")])

if (given[1] == "simulate") {
  model <- rxode2::rxode2({
    cp <- linCmt(CL, V1, Q, V2)
  })
  parameters <- read.csv(given[2])
  events <- data.frame(time = c(0, seq(0.5, 350, length.out = 200)), evid = c(1, rep(0, 200)))
  events <- transform(events, amt = 100 * evid, ii = 12 * evid, addl = 27 * evid)
  solve <- function(rows) rxode2::rxSolve(model, parameters[rows, ], events, returnType = "data.frame", cores = 1)
  solve(1:10)
  taken <- min(replicate(3, seconds(solved <<- solve(seq_len(nrow(parameters))))))
  cat("\nRESULT", taken, mean(solved$cp), "\n")
} else {
  model <- source(given[2])$value
  data <- read.csv(given[3])
  # The peer is spared its tables and the slow covariance steps.
  fit <- function(...) {
    control <- if (given[1] == "focei") foceiControl(covMethod = "", print = 0, calcTables = FALSE, ...) else
      saemControl(covMethod = "fim", print = 0, calcTables = FALSE, ...)
    nlmixr2(model, data, given[1], control)
  }
  if (given[1] == "focei") fit(maxOuterIterations = 0) else fit(nBurn = 2, nEm = 2)
  cat("\nRESULT", seconds(fit()), "\n")
}
