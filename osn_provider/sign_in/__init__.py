"""Who a visitor is, as the network's own server says. The provider keeps no passwords."""
