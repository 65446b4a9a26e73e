# Prints how cv.glmnet ended on each problem written by peers.py, and after how many CPU seconds:
# sweep.R DIRECTORY FAMILY TIMEOUT [DIRECTORY FAMILY TIMEOUT ...]
source("problem.R")
library(parallel)
jobs <- matrix(commandArgs(TRUE), nrow = 3)

measure_cpu_seconds <- function(directory, family, timeout) {
  run_cv <- read_problem(directory, family)
  time_single_run <- function() {
    start <- proc.time()
    suppressWarnings(run_cv())
    sum((proc.time() - start)[c("user.self", "sys.self")])
  }
  setTimeLimit(cpu = timeout)
  seconds <- time_single_run()
  if (seconds < 0.2) min(seconds, time_single_run()) else seconds
}

# Warm up, to exclude loading and compilation from the timings.
for (x in list(as.matrix(mtcars[1:7]), Matrix(as.matrix(mtcars[1:7]), sparse = TRUE))) {
  cv.glmnet(x, mtcars$am, family = "binomial", alpha = 0)
}
for (j in seq_len(ncol(jobs))) {
  # R checks its time limit only between folds, so each job runs in a fork that can be killed.
  timeout <- as.numeric(jobs[3, j])
  job <- mcparallel(measure_cpu_seconds(jobs[1, j], jobs[2, j], timeout), silent = TRUE)
  job_result <- mccollect(job, wait = FALSE, timeout = 3 * timeout)[[1]]
  if (is.null(job_result)) {
    tools::pskill(job$pid, tools::SIGKILL)
    suppressWarnings(mccollect(job))
  }
  if (is.numeric(job_result)) {
    cat("finished", job_result, "\n")
  } else if (is.null(job_result) || grepl("time limit", job_result)) {
    cat("stopped", timeout, "\n")
  } else {
    cat("failed", 0, "\n")
  }
}
