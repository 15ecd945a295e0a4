"""Reading and writing Evalhouse's tables. Every stage builds on this folder, which holds no procedure."""
