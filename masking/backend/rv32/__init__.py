"""The back end for RV32."""
