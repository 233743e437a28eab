"""The usual names of a concentration table's columns, without case, spaces or punctuation."""

CONCENTRATION_COLUMNS = {
    "subject": "usubjid | subject subjectid subjectno subjectnumber subj subjid animal animalid "
    "animalno animalnumber patient patientid participant participantid volunteer individual "
    "patientno rat ratid ratno mouse mouseid mouseno dog dogid dogno monkey | id",
    "time": "actualtime timeactual atime acttime actualtimeafterdose actualtimepostdose "
    "| time times elapsedtime sampletime samplingtime collectiontime timepostdose postdosetime "
    "pceltm pctpt afrlt tafd "
    "| t hour hours hr hrs h minute minutes | datetime sampledatetime collectiondatetime "
    "timestamp clock clocktime timeofday",
    "after_dose": "tad timeafterdose timesincedose timesincelastdose arrlt",
    "nominal_time": "nominaltime timenominal nominal ntime nomtime ntim ntad plannedtime "
    "scheduledtime protocoltime nrrlt | timepoint nfrlt",
    "date": "date sampledate samplingdate collectiondate dat1 dat2 dat3",
    "dose_time": "dosetime dosingtime timeofdose dosedatetime dosingdatetime doseclock",
    "dose_date": "dosedate dosingdate",
    "day": "pcnomdy | day days studyday dosingday visitday visitdy | pcdy",
    "concentration": "pcstresn | pcstresc | pcorres | concentration concentrations conc concn dv "
    "cp cobs plasmaconcentration plasmaconc serumconcentration serumconc bloodconcentration "
    "drugconcentration drugconc | obs observation aval result | y value",
    "lloq": "lloq loq pclloq limitofquantification lowerlimitofquantification",
    "uloq": "uloq pculoq upperlimitofquantification",
    "censored": "cens censored censoring | blq bql bloq blqflag",
    "limit": "limit",
    "unit": "pcstresu | concentrationunit concentrationunits concunit concunits avalu pcorresu "
    "| unit units",
    "time_unit": "timeunit timeunits",
    "dose_unit": "doseunit doseunits exdosu",
    "analyte": "pctestcd | analyte analytename dvid obsid ytype paramcd pctest | compound drug "
    "endpoint | cmt",
    "matrix": "matrix specimen pcspec tissue",
    "excluded": "pcexclfl exclude excluded | c",
    "dose": "dose doselevel exdose | dosage dosea | dosegroup",
    "amount": "amt amount",
    "evid": "evid eventid",
    "mdv": "mdv",
    "addl": "addl",
    "interval": "ii | interval",
    "steady_state": "ss",
    "rate": "rate infusionrate",
    "duration": "dur tinf infusiontime infusionduration exdur | duration",
    "route": "route exroute routeofadministration",
    "sex": "sex gender",
    "formulation": "formulation form | treatment trt trta product exdosfrm",
    "period": "period aperiod occasion occ | pctptref | visit",
    "group": "group grp groupno groupnumber treatmentgroup | dosegroup | arm cohort",
}
