"""Baseball salaries, from a formula to a cross-validated model."""

from ridgeformula import datasets, ridge

hitters = datasets.load("Hitters")
fit = ridge("Salary ~ .", hitters)
print(fit, end="\n\n")
fit.plot(xvar="lambda", standardized=True).figure.savefig("hitters_path.png", dpi=130)

cv = fit.cv()
cv.plot().figure.savefig("hitters_cv.png", dpi=130)
print(cv.summary(), end="\n\n")
print(cv.predict(hitters.head()))
cv.report("salary.html")
print("\nWrote hitters_path.png, hitters_cv.png and salary.html")
