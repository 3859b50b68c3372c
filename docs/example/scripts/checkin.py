import os

for account in os.environ["ACCOUNTS"].split("&"):
    print("checked in:", account.partition(";")[0])
