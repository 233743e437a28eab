"""The usual names of a concentration table's columns, without case, spaces or punctuation."""

from ..tables.headers import candidates

CONCENTRATION_COLUMNS = {
    "subject": "usubjid | subject subjectid subjectno subjectnumber subj subjid animal animalid "
    "animalno animalnumber patient patientid participant participantid volunteer individual "
    "patientno rat ratid ratno mouse mouseid mouseno dog dogid dogno monkey | id",
    "time": "actualtime timeactual atime acttime actualtimeafterdose actualtimepostdose "
    "| time times elapsedtime sampletime samplingtime collectiontime timepostdose postdosetime "
    "pceltm pctpt afrlt tafd "
    "| t hour hours hr hrs h minute minutes | datetime sampledatetime collectiondatetime "
    "timestamp clock clocktime timeofday",
    "after_dose": "tad timeafterdose timesincedose timesincelastdose arrlt | aprlt",
    "nominal_time": "nominaltime timenominal nominal ntime nomtime ntim ntad plannedtime "
    "scheduledtime protocoltime nrrlt nprlt | timepoint nfrlt",
    "date": "date sampledate samplingdate collectiondate dat1 dat2 dat3",
    "dose_time": "dosetime dosingtime timeofdose dosedatetime dosingdatetime doseclock",
    "dose_date": "dosedate dosingdate",
    "day": "pcnomdy | day days studyday dosingday visitday visitdy | pcdy",
    "concentration": "pcstresn | pcstresc | pcorres | concentration concentrations conc concn dv "
    "cp cobs plasmaconcentration plasmaconc serumconcentration serumconc bloodconcentration "
    "drugconcentration drugconc | obs observation aval result | y value",
    "lloq": "lloq loq pclloq limitofquantification lowerlimitofquantification | alloq",
    "uloq": "uloq pculoq upperlimitofquantification | auloq",
    "censored": "cens censored censoring | blq bql bloq blqflag bqlflag bloqflag isblq "
    "| blqfl bqlfl bloqfl lloqfl blqfn",
    "limit": "limit",
    "unit": "pcstresu | concentrationunit concentrationunits concunit concunits avalu pcorresu "
    "| unit units",
    "time_unit": "timeunit timeunits | rrltu frltu",
    "dose_unit": "doseunit doseunits exdosu | doseu",
    "analyte": "pctestcd | analyte analytename dvid obsid ytype paramcd pctest observationid "
    "observationtype obstype | param | compound drug endpoint | cmt",
    "matrix": "matrix specimen pcspec tissue",
    "dose": "dose doselevel exdose | dosage dosea | dosegroup",
    "amount": "amt amount",
    "evid": "evid eventid",
    "mdv": "mdv",
    "addl": "addl",
    "interval": "ii | interval",
    "steady_state": "ss",
    "rate": "rate infusionrate",
    "duration": "dur tinf infusiontime infusionduration exdur | adosedur | ndosedur | duration",
    "route": "route exroute routeofadministration",
    "sex": "sex gender",
    "formulation": "formulation form | treatment trt trta product exdosfrm | trtp",
    "period": "period aperiod occasion occ | pctptref atptref | visit avisit",
    "group": "group grp groupno groupnumber treatmentgroup | dosegroup | arm cohort armcd",
}
# The usual covariates, each under the names that it goes by.
SYNONYMS = (
    {"weight", "wt", "wgt", "bw", "bwt", "bodyweight", "bodywt", "wtbl", "weightbl"},
    {"height", "ht", "hgt", "htbl", "heightbl"},
    {"sex", "gender"},
    {"age", "aage"},
    {"crcl", "clcr", "crclbl", "creatinineclearance"},
    {"egfr", "egfrbl", "gfr"},
    {"bmi", "bmibl"},
    {"bsa", "bsabl"},
    {"race"},
)


def has_role(header: str, *roles: str) -> bool:
    """Whether the header is a usual name for one of these roles, or for any if none is given."""
    found = candidates([header], CONCENTRATION_COLUMNS)
    return any(role in found for role in roles or found)
