# nlmixr2's FOCEi fit of the phenobarbital study (Grasela and Donn 1985, from nlmixr2data, GPL-3).
# Run in this folder with `Rscript phenobarbital_nlmixr2.R`; it writes the three files that the tests read.
library(nlmixr2)

allometric <- function() {
  ini({
    log_cl <- log(0.006)
    log_v <- log(1.4)
    eta_cl ~ 0.1
    eta_v ~ 0.1
    proportional <- 0.15
  })
  model({
    cl <- exp(log_cl + eta_cl) * (WT / 1.3)^0.75
    v <- exp(log_v + eta_v) * (WT / 1.3)
    # Not linCmt(): in nlmixr2 5.0.0 its CPRED after repeated doses disagrees with finite differences and with this form.
    d / dt(central) <- -cl / v * central
    level <- central / v
    level ~ prop(proportional)
  })
}

fit <- nlmixr2(allometric, nlmixr2data::pheno_sd, est = "focei", control = foceiControl(print = 0))
store <- function(table, name) write.csv(table, paste0("phenobarbital_nlmixr2_", name, ".csv"), row.names = FALSE, quote = FALSE)

store(data.frame(
  version = as.character(packageVersion("nlmixr2")), reference_weight = 1.3,
  CL = exp(fit$theta[["log_cl"]]), V1 = exp(fit$theta[["log_v"]]),
  omega_CL = sqrt(fit$omega["eta_cl", "eta_cl"]), omega_V1 = sqrt(fit$omega["eta_v", "eta_v"]),
  proportional = fit$theta[["proportional"]], OFV = fit$objf
), "estimates")

rows <- as.data.frame(fit)
first <- rows[!duplicated(rows$ID), ]
store(data.frame(ID = first$ID, signif(data.frame(ETA_CL = first$eta_cl, ETA_V1 = first$eta_v, CL = first$cl, V1 = first$v), 7)), "patients")
store(data.frame(ID = rows$ID, signif(data.frame(rows[c("TIME", "DV", "PRED", "IPRED", "IWRES", "CWRES")], TAD = rows$tad), 7)), "residuals")
