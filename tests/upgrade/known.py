"""The invented secrets and addresses that the recordings hold, from 0027 on."""

PASSPHRASE = "a recorded backup"
PASSWORD = "a recorded password"
SECOND_FACTOR = "MNZG63TMMVSGOZLSEB2XAZ3SMFSGK4ZB"
PANEL_APP = {"client_id": "panel-app", "client_secret": "the panel's secret"}
GIT_LOGIN = ("reader", "a recorded login")
# These names never resolve. A server on loopback stands in for each, as its http_proxy, so that
# no recording holds a port that may later be somebody else's.
GIT_HOST = "http://git.invalid"
WEBHOOK = "http://hook.invalid/recorded"
