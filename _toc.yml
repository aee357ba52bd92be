format: jb-book
root: notebooks/index.ipynb
parts:
  - caption: Use it
    chapters:
      - file: book/install
      - file: book/own_data
      - file: notebooks/your_data.ipynb
      - file: book/forecasting
      - file: book/modes
      - file: book/spectrum
      - file: notebooks/measurement.ipynb
      - file: book/training
      - file: notebooks/own_model.ipynb
      - file: book/guide
  - caption: The methods
    chapters:
      - file: notebooks/data.ipynb
      - file: notebooks/architectures.ipynb
      - file: notebooks/convolution.ipynb
      - file: notebooks/recurrent.ipynb
      - file: notebooks/combined.ipynb
      - file: notebooks/parameter_counts.ipynb
      - file: notebooks/kernels.ipynb
      - file: notebooks/swarm.ipynb
      - file: notebooks/grid_search.ipynb
  - caption: The results
    chapters:
      - file: notebooks/learning_curves.ipynb
      - file: notebooks/comparison.ipynb
      - file: notebooks/claims.ipynb
      - file: notebooks/contest.ipynb
      - file: notebooks/beyond.ipynb
      - file: notebooks/states.ipynb
      - file: book/explorer
  - caption: Reference
    chapters:
      - file: book/code
      - file: book/api
      - file: book/commands
      - file: book/benchmarks
      - file: book/bibliography
