import subprocess
import sys

BLAS_THREADS = """
import ppsr_site.gunicorn_config
import numpy, scipy.linalg, threadpoolctl
print({pool["num_threads"] for pool in threadpoolctl.threadpool_info()})
"""


def test_a_web_process_does_its_algebra_on_one_thread(tmp_path):
    env = {"PROMETHEUS_MULTIPROC_DIR": str(tmp_path)}
    threads = subprocess.check_output([sys.executable, "-c", BLAS_THREADS], env=env, text=True)
    assert threads == "{1}\n"
