# export QL_DATA=/the/panel/data
# docker compose run --rm cronledger adopt /ql/data
# docker compose up --detach
services:
  cronledger:
    image: cronledger:latest
    build:
      context: ../..
      dockerfile: docs/deploy/Dockerfile
    restart: unless-stopped
    ports:
      - "5700:5700"
    volumes:
      - ${QL_DATA:?Set QL_DATA to the data folder of the panel}:/ql/data
      - home:/var/lib/cronledger
    # A task that is told to stop has ten seconds, and then its run is recorded.
    stop_grace_period: 30s

volumes:
  home: # the store and its keys
