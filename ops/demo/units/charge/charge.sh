#!/bin/sh
# Stands for a payment: every start adds a line to the ledger, which nothing takes back.
set -eu
echo "order $ZEROTH_INPUT_ORDER_ID: charged $ZEROTH_INPUT_CENTS cents" >>/ledger/charges
echo "{\"charged\": $ZEROTH_INPUT_CENTS, \"reference\": \"$(printf %.12s "$RUNFLEET_OPERATION_KEY")\"}"
