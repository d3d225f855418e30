# Postgres with Apache AGE, from Debian's packages. `build.sh` fills in the arguments.
ARG BASE=debian:forky-slim
FROM ${BASE}
ARG POSTGRES=18
ARG APT_OPTIONS=

# The cluster is made at first start, so the package must not make one of its own.
RUN apt-get ${APT_OPTIONS} update \
 && mkdir -p /etc/postgresql-common/createcluster.d \
 && echo 'create_main_cluster = false' > /etc/postgresql-common/createcluster.d/none.conf \
 && DEBIAN_FRONTEND=noninteractive apt-get ${APT_OPTIONS} install -y --no-install-recommends \
      postgresql-${POSTGRES} postgresql-${POSTGRES}-age pgbouncer openssl \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb \
 && install -d -o postgres -g postgres -m 700 /var/lib/postgresql/data

ENV PATH=/usr/lib/postgresql/${POSTGRES}/bin:/usr/sbin:/usr/bin:/sbin:/bin \
    PGDATA=/var/lib/postgresql/data \
    LANG=C.UTF-8
COPY entrypoint.sh /usr/local/bin/entrypoint.sh
USER postgres
VOLUME /var/lib/postgresql/data
EXPOSE 5432
STOPSIGNAL SIGINT
ENTRYPOINT ["sh", "/usr/local/bin/entrypoint.sh"]
CMD ["postgres"]
