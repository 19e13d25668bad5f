"""Write queries.csv: made-up requests to a help desk, on six topics."""

from pathlib import Path

import numpy as np
import polars as pl

OPENINGS = ["", "", "", "hello, ", "please help, ", "quick question: ", "sorry, but "]
ENDINGS = ["", "", "", " today", " again", ", thanks", " please", " as soon as you can"]
TOPICS = [
    (
        ["i forgot", "how do i reset", "i cannot change", "help me reset"],
        ["my password", "the password for my account", "my login password"],
    ),
    (
        ["where is", "can you track", "i am still waiting for", "when will you deliver"],
        ["my parcel", "the parcel from my order", "my late parcel"],
    ),
    (
        ["i want", "when do i get", "how do i claim", "you promised me"],
        ["a refund", "a refund of my money", "a full refund"],
    ),
    (
        ["send me", "i need a copy of", "the tax is wrong on", "where do i download"],
        ["the invoice", "my last invoice", "the invoice for march"],
    ),
    (
        ["how do i cancel", "i want to end", "stop renewing", "can i pause"],
        ["my subscription", "the monthly subscription", "my subscription plan"],
    ),
    (
        ["there is a crash in", "i cannot open", "i cannot update", "the screen freezes in"],
        ["the app", "your phone app", "the new app"],
    ),
]

rng = np.random.default_rng(0)
queries = [
    f"{rng.choice(OPENINGS)}{rng.choice(verbs)} {rng.choice(things)}{rng.choice(ENDINGS)}"
    for verbs, things in (TOPICS[at] for at in rng.choice(6, 600, p=np.arange(9, 3, -1) / 39))
]
pl.DataFrame({"query": queries}).write_csv(Path(__file__).with_name("queries.csv"))
