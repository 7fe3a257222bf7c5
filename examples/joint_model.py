"""Write joint jobs on alice/features and bob/labels: python joint_model.py CONFIG train (or score)."""

import sys

import numpy as np

import mpctensor as mt

config, stage = sys.argv[1:]

with mt.connect(config), mt.joint_job(f"{stage}.job") as job:
    table, matched = mt.tables.join(mt.tables.load("alice/features"), mt.tables.load("bob/labels"), on="id")
    x, y = table[["age", "income"]], table["label"]
    x = (x - x.mean(0)) / x.std(0)
    if stage == "train":
        w, sgd = mt.public(np.zeros(2)), mt.optim.SGD(1.0)
        gradient = mt.grad(lambda w: (mt.rtt_sigmoid_cross_entropy_with_logits(y, x @ w) * matched).mean())
        for _ in range(20):
            w = sgd.step(w, gradient(w))
        job.store("alice/model", w, users=["bob"])
    else:
        right = ((x @ mt.load("alice/model") > 0) == y) & matched
        job.reveal("accuracy", right.sum() / matched.sum(), to=["alice", "bob"])
