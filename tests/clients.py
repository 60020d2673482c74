"""Plugin source that posts JSON with each of the four clients, and gives the answer's text."""

CLIENTS = ("urllib", "requests", "httpx", "aiohttp")
POSTING = """
import asyncio, io, json, urllib.request
import aiohttp, httpx, requests

async def post(client, url, body, headers={}):
    if client == "urllib":
        headers = {"Content-Type": "application/json", **headers}
        request = urllib.request.Request(url, json.dumps(body).encode(), headers)
        return urllib.request.urlopen(request).read().decode()
    if client == "requests":
        return requests.post(url, json=body, headers=headers).text
    if client == "httpx":
        async with httpx.AsyncClient() as session:
            return (await session.post(url, json=body, headers=headers)).text
    async with aiohttp.ClientSession() as session:
        async with session.post(url, json=body, headers=headers) as response:
            return await response.text()
"""
