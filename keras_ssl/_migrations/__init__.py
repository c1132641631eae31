"""Turns what earlier releases stored into today's form. No other package knows that they existed.

Format 1 is that of the first release, and format 2 that of the second.
"""
