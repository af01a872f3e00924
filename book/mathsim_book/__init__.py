"""The published analysis, and the publishing of the book.

The pages execute in `book/`, from where they import this package. It is not part of the library.
"""
