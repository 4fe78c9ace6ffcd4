"""The RoCEv2 baseline: in-order queue pairs with go-back-N, and messages striped over them."""
