"""What phones and machines share: a shell on the device, its files, a case's session, pools and rentals."""
