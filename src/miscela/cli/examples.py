"""The examples at the end of each command's help. They run, in this order, on examples/."""

EXAMPLES = {
    "cluster": [
        "wine.csv --out groups.csv --report groups.html",
        "customers.csv --exclude region,age --outcomes churn --rules rules.json",
    ],
    "fit": [
        "penguins.csv -k 3 --out groups.csv --save model.json",
        "survey.sav -k 1-4 --covariates age,sex --outcomes grade",
        "penguins.csv --start model.json --save refitted.json",
        "penguins.csv -k 2 --by species --out groups.csv",
    ],
    "kmeans": ["wine.csv -k 3 --columns alcohol,flavanoids --out clusters.csv"],
    "predict": ["model.json penguins.csv --unusual 0.01 --out groups.csv"],
    "score": ["model.json penguins.csv"],
    "sample": ["model.json -n 1000 --out simulated.csv"],
    "export": [
        "model.json --to onnx --out model.onnx",
        "model.json --to sql --table penguins --dialect postgres",
    ],
    "warm-up": [""],
}


def epilog(command: str) -> str:
    return "\n\n".join(f"Example: miscela {command} {each}".strip() for each in EXAMPLES[command])
