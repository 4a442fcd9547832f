from conftest import IS_WINDOWS, python

NVML = "nvml.dll" if IS_WINDOWS else "libnvidia-ml"
COLLECT = """
    import logging, os
    records = []
    class Keep(logging.Handler):
        emit = staticmethod(records.append)
    logging.getLogger().addHandler(Keep())
"""


def test_lines_of_children_reach_logging_once_it_wants_them():
    printed = python(f"""{COLLECT}
    ak.device_count()
    print(len(records))
    logging.getLogger("accelkit").setLevel("DEBUG")
    ak.device_count()
    tried = [it for it in records if "{NVML}" in it.getMessage()]
    print(tried[0].name, tried[0].levelname, str(os.getpid()) in tried[0].getMessage())
    """)
    assert printed == "0\naccelkit.driver.library DEBUG False"


def test_variable_starts_the_log():
    code = f"{COLLECT}\n    ak.device_count()\n    print(*{{it.name for it in records}})"
    assert python(code, ACCELKIT_LOG="accelkit_driver::library=debug") == "accelkit.driver.library"
