version: 1
mode: shipper
description: Ships things.
procedures:
- ship
