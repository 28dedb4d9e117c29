ORDERS = {name: tuple(range(103)) for name in ("plain", "shared", "two-bits")}
