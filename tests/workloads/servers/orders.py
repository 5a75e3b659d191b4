"""A FastAPI service whose requests wait for PostgreSQL in load_orders."""

import asyncio
import contextlib
import os

import asyncpg
from fastapi import FastAPI


async def send_mail(mails):
    while True:
        print(await mails.get())


@contextlib.asynccontextmanager
async def lifespan(app):
    mails = asyncio.Queue()
    senders = [asyncio.create_task(send_mail(mails)) for _ in range(8)]
    async with asyncpg.create_pool(host=os.environ["PGHOST"]) as app.state.pool:
        yield
    for sender in senders:
        sender.cancel()


app = FastAPI(lifespan=lifespan)


@app.middleware("http")
async def with_header(request, call_next):
    response = await call_next(request)
    response.headers["Service"] = "orders"
    return response


async def load_orders():
    return await app.state.pool.fetchval("select 1 from pg_sleep(0.2)")


@app.get("/orders")
async def orders():
    return await load_orders()


@app.get("/health")
def health():
    return "ok"
