# Simulates studies.csv, analyses it with metafor, and writes the numbers to meta_expected.json for
# tests/test_meta_analysis.py, which needs no R.
#
#     cd tests/r && Rscript make_meta_expected.R

suppressPackageStartupMessages(library(metafor))
set.seed(4)

study <- rep(1:8, times = c(1, 3, 2, 1, 4, 2, 3, 2))
n <- length(study)
se <- round(runif(n, 0.08, 0.4), 3)
dose <- round(runif(n, 0, 4), 1)
y <- round(-0.2 - 0.08 * dose + rnorm(8, sd = 0.35)[study] + rnorm(n, sd = 0.25) + rnorm(n, sd = se), 3)
d <- data.frame(study = LETTERS[study], id = paste0("e", 10 + 1:n), dose, blind = study %% 2, y, se)
write.csv(d, "studies.csv", row.names = FALSE, quote = FALSE)
few <- read.csv("../../models/few-trials/data.csv")

tight <- list(threshold = 1e-12, maxiter = 10000, stepadj = 0.5, tol = 1e-12)
coefficients <- function(fit) list(estimate = c(fit$beta), low = fit$ci.lb, high = fit$ci.ub, p = fit$pval)

# "adhoc" is Knapp and Hartung's test with its factor kept to at least 1.
random_effects <- function(y, se) {
  reml <- rma(y, sei = se, test = "adhoc", control = tight)
  ml <- rma(y, sei = se, method = "ML", control = tight)
  ends <- confint(reml, control = tight)$random
  list(
    q = reml$QE, p = reml$QEp, weights = unname(weights(reml)) / 100, shrunken = blup(reml)$pred,
    p_egger = regtest(reml, model = "lm")$pval, loglik = c(logLik(ml)),
    common = coefficients(rma(y, sei = se, method = "EE")),
    reml = c(coefficients(reml), list(
      tau = sqrt(reml$tau2), i2 = reml$I2 / 100, tau_interval = ends[2, 2:3], i2_interval = ends[3, 2:3] / 100,
      prediction = with(predict(reml), c(pi.lb, pi.ub))
    )),
    ml = list(estimate = c(ml$beta), tau = sqrt(ml$tau2), i2 = ml$I2 / 100)
  )
}

common <- rma(y, sei = se, data = d, method = "EE")
moderated <- rma(y ~ dose, sei = se, data = d, test = "adhoc", control = tight)
nested <- rma.mv(y, se^2, random = ~ 1 | study / id, data = d)
nested_moderated <- rma.mv(y ~ dose + blind, se^2, random = ~ 1 | study / id, data = d)
ml <- rma(y, sei = se, data = d, method = "ML", control = tight)

jsonlite::write_json(
  list(
    metafor = format(packageVersion("metafor")),
    random = random_effects(d$y, d$se),
    few = random_effects(log(few$rr), few$se),
    common = c(coefficients(common), list(i2 = common$I2 / 100, loglik = c(logLik(common)))),
    profile_of_tau = confint(ml, type = "PL", control = tight)$random[2, 2:3],
    moderated = c(coefficients(moderated), list(q = moderated$QE, tau = sqrt(moderated$tau2), i2 = moderated$I2 / 100)),
    nested = list(
      estimate = c(nested$beta), se = nested$se, sigmas = sqrt(nested$sigma2),
      weights = unname(weights(nested, type = "rowsum")) / 100
    ),
    nested_moderated = list(estimate = c(nested_moderated$beta), se = nested_moderated$se)
  ),
  "meta_expected.json",
  auto_unbox = TRUE, digits = I(10), pretty = TRUE
)
