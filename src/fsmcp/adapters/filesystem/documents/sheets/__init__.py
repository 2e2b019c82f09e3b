"""Workbooks.

Only XLS is read by a library. For the other formats, the fast libraries hold a sheet as a full grid and lose either the
row numbers or the number formats, so the rows are streamed here.
"""
