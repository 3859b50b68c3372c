# cron: 5 */2 * * *
# name: 积分领取
import time

for step in range(1, 6):
    print(f"领取积分 {step}/5", flush=True)
    time.sleep(1)
