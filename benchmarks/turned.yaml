base: small
steps: 6000
network:
  encoder: {crop: [80, 80]}
