"""The mathematics: encoders, likelihoods, the partial VAE, the linear path and SG-HMC."""
