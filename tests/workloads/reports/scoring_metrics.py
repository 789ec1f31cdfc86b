import asyncio
import time
import uuid

import httpx
import numpy as np
from prometheus_client import Histogram
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

LATENCY = Histogram("scoring_seconds", "Time to score a customer", ["endpoint"])
rng = np.random.default_rng(0)
weights = rng.normal(size=64)


async def churn(request):
    with LATENCY.labels(request.url.path).time():
        logit = weights @ rng.normal(size=64)
        return JSONResponse({"churn": 1 / (1 + np.exp(-logit))})


app = Starlette(routes=[Route("/customers/{customer}/churn", churn)])


async def main():
    at_risk = 0
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://app") as client:
        deadline = time.monotonic() + 14
        while time.monotonic() < deadline:
            response = await client.get(f"/customers/{uuid.uuid4()}/churn")
            at_risk += response.json()["churn"] > 0.9
            await asyncio.sleep(0.002)
    print(at_risk, "customers at risk")


asyncio.run(main())
