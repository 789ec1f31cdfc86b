"""The user's own sitecustomize runs exactly once, in this interpreter and in a child."""

# hazard-env: PYTHONPATH={root}/libs/site
import subprocess
import sys

print("imported:", getattr(sys.modules.get("sitecustomize"), "OWNER", None), flush=True)
subprocess.run([sys.executable, "-c", "import sitecustomize; print(sitecustomize.OWNER)"], check=True)
