# docker compose up --detach
# docker compose logs
# The variables go into a file .env beside this one. None is required. See docs/container.md.
services:
  cronledger:
    image: cronledger:latest
    build:
      context: ../..
      dockerfile: docs/deploy/Dockerfile
      args:
        NODE_IMAGE: ${NODE_IMAGE:-}
        APT_MIRROR: ${APT_MIRROR:-}
        PIP_MIRROR: ${PIP_MIRROR:-}
        NPM_MIRROR: ${NPM_MIRROR:-}
        APT_PACKAGES: ${APT_PACKAGES:-}
        COMPILERS: ${COMPILERS:-}
    restart: unless-stopped
    ports:
      - "5700:5700"
    # The folders lie beside the clone, so that cleaning or deleting the clone cannot touch them.
    volumes:
      - ${QL_DATA:-../../../cronledger-files/data}:/ql/data
      - ${HOME_FOLDER:-../../../cronledger-files/home}:/var/lib/cronledger
      # /backups leads to this one.
      - ${BACKUPS_FOLDER:-../../../cronledger-files/backups}:/var/lib/cronledger-private/backups
      - home:/var/lib/cronledger-volume
    # A task that is told to stop has ten seconds, and then its run is recorded.
    stop_grace_period: 30s

volumes:
  home: # Release 0.2.0 kept the home here. The first start copies it into the folder.
