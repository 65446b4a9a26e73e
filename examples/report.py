"""Export a fit as an HTML report, a LaTeX table and a saved model."""

from pathlib import Path

import pandas as pd

from ridgeformula import datasets, load, ridge

wage = datasets.load("Wage")
education_levels = ["< HS Grad", "HS Grad", "Some College", "College Grad", "Advanced Degree"]
wage["education"] = pd.Categorical(wage["education"], education_levels)
labels = {
    "age": "Age",
    "education": "Education",
    "health": "Health",
    "jobclass": "Job class",
    "maritl": "Marital status",
}

cv = ridge("log(wage) ~ ns(age, 4) * jobclass + education + maritl + health", wage).cv()

cv.report("wages.html", title="What men are paid", labels=labels)
table = cv.summary(exponentiate=True, labels=labels, digits=2)
Path("wages.tex").write_text(table.as_latex(), encoding="utf-8")
cv.save("wages.json")

print(load("wages.json").predict(wage.head()))
print("\nWrote wages.html, wages.tex and wages.json")
