n = int(input())
least = next(d for d in range(2, n) if n % d == 0)
print(least, n // least)
