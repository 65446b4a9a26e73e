"""Cox regression: months of survival after treatment for a brain tumour."""

import pandas as pd

from ridgeformula import datasets, ridge

patients = datasets.load("BrainCancer")
labels = {
    "time": "Months",
    "status": "death",
    "diagnosis": "Diagnosis",
    "ki": "Karnofsky index",
    "gtv": "Tumour volume",
    "loc": "Location",
    "sex": "Sex",
    "stereo": "Radiotherapy",
}

cv = ridge("Surv(time, status) ~ .", patients).cv(repeats=5)
print(cv.summary(exponentiate=True, labels=labels), end="\n\n")
print(cv.assess().round(2), end="\n\n")

# Predict survival for the first patient under each diagnosis.
diagnoses = patients["diagnosis"].dropna().unique()
cases = pd.DataFrame(patients.iloc[0].to_dict() | {"diagnosis": diagnoses}, index=diagnoses)
print(cv.survival(cases, [12, 24, 60]).round(2))

ax = cv.at().plot("survival", cases.rename_axis("Diagnosis"), labels=labels)
ax.figure.savefig("survival.png")
print("Wrote survival.png and", cv.report("survival.html", labels=labels).name)
