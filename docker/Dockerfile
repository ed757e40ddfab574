# Build from the repository's root:  docker build -f docker/Dockerfile -t pde-dci .
# BASE may be any Debian-like image with micromamba on its PATH.
ARG BASE=mambaorg/micromamba:2
FROM ${BASE}
USER root
SHELL ["/bin/sh", "-c"]

# The conda libraries come first, so that a change to the package does not install them again.
COPY environment.yml /opt/pde-dci/
RUN sed '/- pip:/,$d' /opt/pde-dci/environment.yml > /tmp/libraries.yml \
 && micromamba create --yes --quiet --root-prefix /tmp/mamba --prefix /opt/environment \
        --file /tmp/libraries.yml \
 && rm -rf /tmp/mamba /tmp/libraries.yml /root/.cache
ENV PATH=/opt/environment/bin:$PATH PYTHONNOUSERSITE=1

COPY pyproject.toml README.md LICENSE /opt/pde-dci/
COPY pde_dci /opt/pde-dci/pde_dci
COPY studies /opt/pde-dci/studies
COPY solvers /opt/pde-dci/solvers
COPY examples /opt/pde-dci/examples
# The two accuracy studies import their problems from the tests.
COPY tests /opt/pde-dci/tests
ENV PYTHONPATH=/opt/pde-dci
RUN pip install --no-cache-dir --root-user-action=ignore '/opt/pde-dci[umbridge]' \
 && rm -rf /opt/pde-dci/pde_dci \
 && useradd --create-home --uid 1000 --non-unique dci \
 && install -d -o dci /study /study/results

# Caches that any --user can write to, filled by one run of the study.
ENV XDG_CACHE_HOME=/var/cache/dci MPLCONFIGDIR=/var/cache/dci/matplotlib
RUN python /opt/pde-dci/studies/diffusion.py --out /tmp/results > /dev/null \
 && rm -rf /tmp/results \
 && chmod -R a+rwX /var/cache/dci

USER dci
WORKDIR /study
ENTRYPOINT []
CMD ["mpiexec", "-n", "2", "python", "/opt/pde-dci/studies/diffusion.py", "--out", "results"]
