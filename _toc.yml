format: jb-book
root: book/index
parts:
  - caption: The study
    numbered: 1
    chapters:
      - file: book/language
      - file: book/results
      - file: book/solvers
      - file: book/consistency
      - file: book/remedy
      - file: book/steering
      - file: book/minimal_pairs
      - file: book/asking
      - file: book/supervision
      - file: book/matches
      - file: book/limits
      - file: book/related
  - caption: One run, step by step
    chapters:
      - file: book/chapters/01_dataset
      - file: book/chapters/02_solving
      - file: book/chapters/03_consistency
      - file: book/chapters/04_embeddings
      - file: book/chapters/05_retrieval
      - file: book/chapters/06_structure
  - caption: Tutorial
    chapters:
      - file: book/chapters/your_own_method
  - caption: Reference
    chapters:
      - file: book/chapters/07_comparison
      - file: book/rerunning
      - file: book/glossary
      - file: book/references
