"""Plugin source that posts JSON with each of the clients, and gives the answer's text."""

CLIENTS = ("urllib", "requests", "httpx", "aiohttp", "urllib3", "http.client")
POSTING = """
import asyncio, http.client, io, json, urllib.request
import aiohttp, httpx, requests, urllib3

async def post(client, url, body, headers={}):
    if client == "urllib":
        headers = {"Content-Type": "application/json", **headers}
        request = urllib.request.Request(url, json.dumps(body).encode(), headers)
        return urllib.request.urlopen(request).read().decode()
    if client == "http.client":
        parts = urllib.parse.urlsplit(url)
        kind = getattr(http.client, f"{parts.scheme.upper()}Connection")
        headers = {"Content-Type": "application/json", **headers}
        connection = kind(parts.netloc)
        connection.request("POST", url.partition(parts.netloc)[2], json.dumps(body), headers)
        return connection.getresponse().read().decode()
    if client == "urllib3":
        return urllib3.request("POST", url, json=body, headers=headers).data.decode()
    if client == "requests":
        return requests.post(url, json=body, headers=headers).text
    if client == "httpx":
        async with httpx.AsyncClient() as session:
            return (await session.post(url, json=body, headers=headers)).text
    async with aiohttp.ClientSession() as session:
        async with session.post(url, json=body, headers=headers) as response:
            return await response.text()
"""
