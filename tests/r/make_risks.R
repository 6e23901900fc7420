# Simulates fates.csv, and writes to risks.json what tests/test_competing_risks.py, test_restricted_means.py and
# test_interval_censoring.py expect of it.
#
#     cd tests/r && Rscript make_risks.R

for (package in c("jsonlite", "numDeriv", "survival")) library(package, character.only = TRUE)

set.seed(25)
n <- 300
rows <- data.frame(arm = rbinom(n, 1, 0.5), x = round(rnorm(n), 2), site = sample(3, n, TRUE), ward = sample(30, n, TRUE))
frailty <- rnorm(30, sd = 0.5)[rows$ward]
relapse <- rweibull(n, 1.4, 12 * exp(0.5 * rows$arm - 0.4 * rows$x + frailty))
death <- rweibull(n, 0.8, 15 * exp(-0.3 * rows$arm - 0.3 * rows$x + frailty))
rows$time <- round(pmin(relapse, death, runif(n, 3, 40)), 6)
rows$fate <- ifelse(abs(rows$time - relapse) < 1e-6, 1, ifelse(abs(rows$time - death) < 1e-6, 2, 0))
rows$start <- round(rows$time * runif(n) * rbinom(n, 1, 0.4) / 2, 7)
# Visits every 3 up to 18, with some times known exactly.
is_exact <- runif(n) < 0.15 & relapse < 18
rows$left <- ifelse(is_exact, round(relapse, 3), pmin(3 * floor(relapse / 3), 18))
rows$right <- ifelse(is_exact, rows$left, ifelse(relapse < 18, rows$left + 3, NA))
rows$left[rows$left == 0] <- NA
rows$id <- seq_len(n)
write.csv(rows, "fates.csv", row.names = FALSE, na = "")
rows <- read.csv("fates.csv")
by_time <- 10
new <- data.frame(arm = c(0, 1), x = c(-1, 1.5), site = c(1, 2))

with_se <- function(f, point, covariance) {
  slopes <- jacobian(f, point, method = "simple", method.args = list(eps = 1e-6))
  list(estimate = f(point), se = sqrt(diag(slopes %*% covariance %*% t(slopes))))
}
# The means at arm 0 and 1, and their difference.
standardised <- function(of_rows) {
  means <- sapply(0:1, function(value) mean(of_rows(transform(rows, arm = value))))
  c(means, diff(means))
}
block <- function(...) as.matrix(Matrix::bdiag(...))
clustered <- function(fits) {
  changes <- do.call(cbind, lapply(fits, residuals, type = "dfbeta"))
  crossprod(rowsum(changes, rows$ward)) * 30 / 29
}

# ---- Cox: the estimates by survfit, and the errors by the delta method over every step of each baseline ----

cox <- function(strata = FALSE, late = FALSE) {
  start <- if (late) rows$start else 0 * rows$start
  stratum_of <- function(data) if (strata) data$site else rep(1, nrow(data))
  data <- cbind(rows, from = start, stratum = stratum_of(rows))
  fits <- lapply(1:2, function(k) coxph(Surv(from, time, fate == k) ~ arm + x + strata(stratum), data))
  steps <- data[data$fate > 0 & data$time <= by_time, ]
  steps <- steps[order(steps$time), ]
  at_risk <- outer(steps$time, start, ">") & outer(steps$time, data$time, "<=") & outer(steps$stratum, data$stratum, "==")
  # The parameters are both causes' coefficients, and each step's count of events, whose variance is 1.
  hazards <- function(theta, of, k) {
    risk <- function(data) exp(as.matrix(data[c("arm", "x")]) %*% theta[2 * k - 1:0])
    baseline <- (steps$fate == k) * theta[-(1:4)] / (at_risk %*% risk(data))
    baseline %*% t(risk(of)) * outer(steps$stratum, stratum_of(of), "==")
  }
  incidence <- function(theta, of) {
    a <- hazards(theta, of, 1)
    both <- a + hazards(theta, of, 2)
    colSums(exp(both - apply(both, 2, cumsum)) * (1 - exp(-a)))
  }
  rmst <- function(theta, of) {
    steps$time[1] + colSums(diff(c(steps$time, by_time)) * exp(-apply(hazards(theta, of, 1), 2, cumsum)))
  }
  point <- unname(c(unlist(lapply(fits, coef)), rep(1, nrow(steps))))
  covariance <- block(vcov(fits[[1]]), vcov(fits[[2]]), diag(nrow(steps)))
  effects <- function(f, covariance) with_se(function(theta) standardised(function(of) f(theta, of)), point, covariance)
  result <- list(
    competing = list(estimate = coef(fits[[2]]), se = sqrt(diag(vcov(fits[[2]])))),
    competing_zph = cox.zph(fits[[2]])$table["GLOBAL", "p"],
    incidence = effects(incidence, covariance),
    rmst = effects(rmst, covariance),
    predicted = with_se(function(theta) incidence(theta, new), point, covariance)
  )
  if (!strata && !late) {
    both <- coxph(Surv(time, factor(fate)) ~ arm + x, rows, id = id)
    states <- summary(survfit(both, new), times = by_time)$pstate
    stopifnot(all.equal(states[1, , 2], result$predicted$estimate, check.attributes = FALSE))
    means <- summary(survfit(coxph(Surv(time, fate == 1) ~ arm + x, rows), new), rmean = by_time)$table[, "rmean"]
    stopifnot(all.equal(means, rmst(point, new), check.attributes = FALSE))
    result$clustered <- effects(incidence, block(clustered(fits), diag(nrow(steps))))
  }
  result
}

# ---- Parametric: survreg, and Simpson's rule on the log of time ----

log_times <- seq(log(by_time) - 25, log(by_time), length.out = 2001)
simpson <- c(1, rep(c(4, 2), 999), 4, 1) * diff(log_times)[1] / 3
standard <- function(dist, theta, of) {
  z <- outer(log_times, theta[1] + theta[2] * of$arm + theta[3] * of$x, "-") / exp(theta[4])
  switch(dist,
    weibull = list(survival = exp(-exp(z)), density = exp(z - exp(z) - theta[4])),
    lognormal = list(survival = pnorm(-z), density = dnorm(z) / exp(theta[4])),
    loglogistic = list(survival = plogis(-z), density = dlogis(z) / exp(theta[4]))
  )
}

parametric <- function(dist) {
  fits <- lapply(1:2, function(k) survreg(Surv(time, fate == k) ~ arm + x, rows, dist = dist))
  point <- unname(unlist(lapply(fits, function(fit) c(coef(fit), log(fit$scale)))))
  covariance <- block(vcov(fits[[1]]), vcov(fits[[2]]))
  incidence <- function(theta, of) {
    colSums(simpson * standard(dist, theta[1:4], of)$density * standard(dist, theta[5:8], of)$survival)
  }
  rmst <- function(theta, of) colSums(simpson * exp(log_times) * standard(dist, theta[1:4], of)$survival)
  effects <- function(f, covariance) with_se(function(theta) standardised(function(of) f(theta, of)), point, covariance)
  between <- survreg(Surv(left, right, type = "interval2") ~ arm + x, rows, dist = dist)
  list(
    competing = list(estimate = coef(fits[[2]])[2:3], se = sqrt(diag(vcov(fits[[2]])))[2:3]),
    incidence = effects(incidence, covariance),
    clustered = effects(incidence, clustered(fits)),
    rmst = effects(rmst, covariance),
    predicted = with_se(function(theta) incidence(theta, new), point, covariance),
    interval = list(estimate = coef(between), se = sqrt(diag(vcov(between)))[1:3], loglik = between$loglik[2]),
    left_loglik = survreg(Surv(time, fate > 0, type = "left") ~ arm + x, rows, dist = dist)$loglik[2]
  )
}

expected <- list(cox = cox(), strata = cox(strata = TRUE), late = cox(late = TRUE))
for (dist in c("weibull", "lognormal", "loglogistic")) expected[[dist]] <- parametric(dist)
write_json(expected, "risks.json", auto_unbox = TRUE, digits = I(10), pretty = TRUE)
