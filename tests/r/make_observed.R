# Writes observed.json, the figures of follow_up.csv that rest on no model. tests/test_observed_times.py compares.
#
#     cd tests/r && Rscript make_observed.R
#
# On Debian the packages are r-cran-{cmprsk,jsonlite,sandwich,survival}.

suppressPackageStartupMessages({
  library(cmprsk)
  library(sandwich)
  library(survival)
})

rows <- read.csv("follow_up.csv", stringsAsFactors = TRUE)
rows$id <- seq_len(nrow(rows))
rows$fate <- rows$died * ifelse(rows$age %% 3 == 0, 2, 1) # a third of the deaths have another cause
repeated <- rows[rep(rows$id, rows$copies), ]
repeated$id <- seq_len(nrow(repeated))
time <- 15

chi_squared <- function(statistic, df) list(statistic = statistic, df = df, p = pchisq(statistic, df, lower.tail = FALSE))
log_rank <- function(formula, table) chi_squared(survdiff(formula, table)$chisq, 2)
figure <- function(estimate, se, ends = NULL) Filter(length, list(estimate = estimate, se = se, interval = ends))
by_site <- function(table, work) setNames(lapply(split(table, table$site), work), paste0("site=", levels(table$site)))

kaplan_meier <- function(table) {
  fit <- survfit(Surv(months, died) ~ 1, table, conf.type = "log-log")
  at <- summary(fit, times = time)
  whole <- summary(fit, rmean = time)$table
  years <- pyears(Surv(months, died) ~ 1, table, scale = 1)
  reverse <- quantile(survfit(Surv(months, 1 - died) ~ 1, table), conf.int = FALSE)
  list(
    events = years$event[[1]], person_time = years$pyears[[1]], at_risk = at$n.risk,
    rate = list(interval = c(poisson.test(years$event[[1]], years$pyears[[1]])$conf.int)),
    risk = figure(1 - at$surv, at$std.err, 1 - c(at$upper, at$lower)),
    rmst = figure(whole[["rmean"]], whole[["se(rmean)"]]),
    median = list(estimate = whole[["median"]]),
    follow_up = list(median = reverse[[2]], quartiles = unname(reverse[c(1, 3)]))
  )
}

aalen_johansen <- function(fit) {
  at <- summary(fit, times = time)
  of <- function(state) figure(at$pstate[state], at$std.err[state], c(at$lower[state], at$upper[state]))
  list(risk = of(2), competing_risk = of(3))
}

single <- function(table) {
  list(
    groups = by_site(table, kaplan_meier),
    log_rank = log_rank(Surv(months, died) ~ site, table),
    tests = list(site = list(stratified_log_rank = log_rank(Surv(months, died) ~ site + strata(arm), table)))
  )
}

competing <- function(table) {
  gray <- cuminc(table$months, table$fate, table$site)$Tests[, "stat"]
  list(
    groups = by_site(table, function(own) {
      aalen_johansen(survfit(Surv(months, factor(fate)) ~ 1, own, conf.type = "log-log"))
    }),
    log_rank = log_rank(Surv(months, fate == 1) ~ site, table),
    tests = list(site = list(gray = chi_squared(gray[[1]], 2), competing_gray = chi_squared(gray[[2]], 2)))
  )
}

# survdiff takes no late entry, but the log-rank test is Mantel and Haenszel's, with a table for each time.
pieces <- survSplit(Surv(entry, months, died) ~ site, rows, cut = seq_len(max(rows$months)))
tables <- xtabs(~ site + died + months, pieces)
late <- list(
  groups = by_site(rows, function(own) {
    fit <- survfit(Surv(entry, months, died) ~ 1, own)
    at <- summary(fit, times = time)
    list(risk = figure(1 - at$surv, at$std.err), person_time = sum(own$months - own$entry))
  }),
  log_rank = chi_squared(mantelhaen.test(tables[, , apply(tables, 3, sum) > 1])$statistic[[1]], 2)
)

late_competing <- list(groups = by_site(rows, function(own) {
  aalen_johansen(survfit(Surv(entry, months, factor(fate)) ~ 1, own, id = id, conf.type = "log-log"))
}))

robust_score <- coxph(Surv(months, died) ~ site, rows, ties = "breslow", cluster = clinic)$rscore[[1]]
rates <- glm(died ~ site + offset(log(months)), poisson, rows, control = list(epsilon = 1e-14))
clustered <- list(log_rank = list(p_robust = chi_squared(robust_score, 2)$p))
on_log_scale <- function(estimate, se) list(interval = unname(estimate * exp(qt(c(0.025, 0.975), 24) * se))) # 25 clinics
errors <- sqrt(diag(vcovCL(rates, rows$clinic, type = "HC0")))
clustered$groups <- list(
  `site=east` = list(rate = on_log_scale(exp(coef(rates)[1]), errors[1])),
  `site=west` = list(rate_ratio = on_log_scale(exp(coef(rates)[3]), errors[3]))
)
curves <- survfit(Surv(months, died) ~ site, rows)
at <- summary(curves, times = time)
risks <- 1 - at$surv
slopes <- (rows$site == "west") / risks[3] - (rows$site == "east") / risks[1]
by_clinic <- rowsum(slopes * residuals(curves, times = time)[, 1], rows$clinic)
clustered$figures$`ratio[site=west vs east]` <- on_log_scale(risks[3] / risks[1], sqrt(sum(by_clinic^2) * 25 / 24))
plain <- single(rows)
reach <- qnorm(0.975) * sqrt(sum((at$std.err / risks)[c(1, 3)]^2))
plain$figures$`ratio[site=west vs east]` <- list(interval = risks[3] / risks[1] * exp(c(-reach, reach)))
plain$groups$`site=west`$rate_ratio <- list(interval = unname(exp(confint.default(rates)["sitewest", ])))

expected <- list(
  plain = plain, weighted = single(repeated), competing = competing(rows), weighted_competing = competing(repeated),
  late = late, late_competing = late_competing, clustered = clustered
)
jsonlite::write_json(expected, "observed.json", auto_unbox = TRUE, digits = 10, pretty = TRUE)
