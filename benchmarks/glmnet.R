# Prints the seconds that cv.glmnet takes on a problem written by peers.py: glmnet.R DIR FAMILY
source("problem.R")
run_cv <- read_problem(commandArgs(TRUE)[1], commandArgs(TRUE)[2])
durations <- numeric()
while (sum(durations) < 3 && length(durations) < 30) durations <- c(durations, system.time(run_cv())[["elapsed"]])
cat(min(durations))
