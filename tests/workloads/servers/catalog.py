"""A FastAPI service with two leaks: `/page` fills a cache, and `/score` keeps numpy arrays."""

import json

import numpy as np
from fastapi import FastAPI

app = FastAPI()
PAGES = {}
HISTORY = []


def products(page):
    return [{"id": 100 * page + row, "name": f"product {page}-{row}"} for row in range(200)]


@app.get("/page/{page}")
async def show_page(page: int):
    if page not in PAGES:
        PAGES[page] = json.dumps(products(page)).encode()
    return {"bytes": len(PAGES[page])}


@app.get("/score/{user}")
async def score(user: int):
    features = np.random.default_rng(user).random((100, 400))
    similarity = features.T @ features
    HISTORY.append(similarity[:10].copy())
    return {"score": float(similarity.mean())}
