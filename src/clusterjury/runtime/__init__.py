"""What every layer needs: compiling, seeds, parallel tasks, progress and errors."""
