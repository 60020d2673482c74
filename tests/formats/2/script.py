import asyncio
import datetime
import os
import urllib.request

import requests
from shop import greet

print(asyncio.run(greet(input("Name: "))), datetime.date.today())
token = {"Authorization": f"Bearer {os.environ['SHOP_TOKEN']}"}
print(requests.post(os.environ["SHOP_URL"] + "/log", json=1, headers=token).json()["receipt"])
print(len(urllib.request.urlopen(os.environ["SHOP_URL"]).read()) > 0)
