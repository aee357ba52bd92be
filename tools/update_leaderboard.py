"""Write the published scores that ship with the package, from the results in book/results."""

from qdlib.study.leaderboard import write_published_scores

if __name__ == "__main__":
    write_published_scores()
