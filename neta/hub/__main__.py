import gc

# Loading makes no garbage, and looking for some would add a fifth to its time.
gc.disable()
from neta.hub.process import main  # noqa: E402

gc.freeze()
gc.enable()
main()
